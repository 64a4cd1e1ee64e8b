from fsmcron.cli.main import main

main()
