from kerneltrick.cli.main import main

main()
