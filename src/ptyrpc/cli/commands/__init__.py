"""The subcommands of `ptyrpc`, one in each file. `ptyrpc.cli.command_table` lists them.

A command function's docstring is its `--help` text, and any number that it returns is the exit
status. A module is imported when its command runs or shows its help, and shell completion imports
them all. So it imports an extra, or the server's code, only inside its functions.
"""
