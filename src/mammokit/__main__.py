from mammokit.cli.main import main

main()
