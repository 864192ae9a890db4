from widtune.cli import main

main()
