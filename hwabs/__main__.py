from hwabs.cli import main

main(prog_name="hwabs")
