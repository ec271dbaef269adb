from clickwise.cli.app import main

main()
