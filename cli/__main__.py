from agree_decode.cli.main import main

main()
