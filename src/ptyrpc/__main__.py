from ptyrpc.cli.main import main

main()
