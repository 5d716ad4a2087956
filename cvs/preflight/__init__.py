"""Whether hosts are set up right, and alike. Nothing here changes a node.

`probes` is what each node is asked, `survey` holds the answers, and the other modules hold
rules: functions that take an `Exam` of one node and record what they find in it.
"""
