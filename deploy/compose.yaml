# MINUTELY_TOKEN=$(openssl rand -hex 32) SHOP_KEY=$(openssl rand -hex 32) docker compose up
services:
  shop: # Your application. This one schedules calls to itself.
    image: python:3.13-slim
    command: [python, /app/shop.py]
    environment:
      MINUTELY_URL: http://minutely:9092
      SHOP_URL: http://shop:8000
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - ./shop.py:/app/shop.py:ro
    secrets: [minutely_token, shop_key]
    depends_on:
      minutely: {condition: service_healthy}

  minutely:
    build: ..
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      MINUTELY_TOKEN_FILE: /run/secrets/minutely_token
      MINUTELY_GRACE: 25s
    # The grace, 5 s from TERM to KILL, and time to store the results.
    stop_grace_period: 40s
    volumes:
      - data:/data
    secrets: [minutely_token, shop_key]

secrets:
  minutely_token: {environment: MINUTELY_TOKEN}
  shop_key: {environment: SHOP_KEY}

volumes:
  data:
