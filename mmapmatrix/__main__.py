from mmapmatrix._cli import main

main()
