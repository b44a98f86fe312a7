from whyrl.cli.main import main

main()
