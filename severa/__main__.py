from severa.cli.main import main

main()
