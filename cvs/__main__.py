import sys

from cvs.cli import main

sys.exit(main())
