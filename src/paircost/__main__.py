from paircost.cli import main

main()
