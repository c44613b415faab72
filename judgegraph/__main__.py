from judgegraph.cli.app import main

main()
