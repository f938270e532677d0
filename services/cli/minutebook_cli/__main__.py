from minutebook_cli.main import main

main()
