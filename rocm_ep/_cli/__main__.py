from rocm_ep._cli import main

if __name__ == "__main__":
    main()
