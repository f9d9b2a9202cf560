from gpubuild.cli import main

main()
