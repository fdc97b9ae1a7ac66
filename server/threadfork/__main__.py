from threadfork.cli.main import main

main()
