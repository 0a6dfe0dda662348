from kerneltrick._cli.main import main

main()
