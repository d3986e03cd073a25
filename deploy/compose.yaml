# `docker compose up` in this folder, then open http://127.0.0.1:8000. docs/deploy.md has the rest.
name: foveate

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  logging: {driver: local}  # unlike the default, it rotates

x-foveate: &foveate
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}

services:
  foveate:
    <<: *foveate
    # Before you publish the port beyond 127.0.0.1, replace --no-auth with FOVEATE_TOKEN.
    # Without a token it answers only to names that it is given. Other containers, such as Prometheus, use the service's.
    command: [watch, --config, /etc/foveate/cameras.yaml, --host, 0.0.0.0, --port, "8000", --no-auth, --allow-host, foveate]
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - ./compose:/etc/foveate:ro  # the folder, since a mounted file goes stale when an editor replaces it
      - cache:/var/cache/foveate
      - state:/var/lib/foveate
    depends_on: [broker, camera]

  broker:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    command: [mosquitto, -c, /mosquitto/config/mosquitto.conf]
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./compose/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro

  # The sample camera plays a generated clip of a conveyor belt, over and over.
  camera:
    <<: *confined
    image: bluenviron/mediamtx:1.17.1-ffmpeg
    user: "10001:10001"
    entrypoint: [/mediamtx, /etc/camera.yaml]
    volumes:
      - ./compose/camera.yaml:/etc/camera.yaml:ro
      - clip:/clip:ro
    depends_on:
      clip: {condition: service_completed_successfully}

  clip:
    <<: *foveate
    command: [demo, --save, /var/lib/foveate]
    restart: "no"
    healthcheck: {disable: true}
    network_mode: none
    volumes:
      - cache:/var/cache/foveate
      - clip:/var/lib/foveate

volumes:
  cache:
  clip:
  state:
