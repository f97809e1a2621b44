from flint_cli.cli.app import main

main()
