from specrecipe.cli import main

main()
