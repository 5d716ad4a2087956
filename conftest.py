pytest_plugins = ["cvs.plugin"]
