from severa.cli.main import main

main(prog_name="severa")
