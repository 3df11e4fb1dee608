from restow.cli.main import main

main()
