from acnn_ray.cli import main

main()
