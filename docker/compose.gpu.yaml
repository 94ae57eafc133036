# Put COMPOSE_FILE=compose.yaml:docker/compose.gpu.yaml in .env, so that every command uses it.
services:
  api:
    image: probewall:gpu
    build:
      args:
        FORM: gpu
    environment:
      PROBEWALL_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
  attack:
    image: probewall:gpu
