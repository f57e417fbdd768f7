# export MINUTELY_TOKEN=$(openssl rand -hex 32) APP_TOKEN=$(openssl rand -hex 32)
# export SIGNING_KEY=whsec_$(openssl rand -base64 32)
# docker compose up
services:
  shop: # Your application. This one schedules calls to itself.
    build: {context: ., dockerfile: shop.Dockerfile}
    environment:
      MINUTELY_URL: http://minutely:9092
      SHOP_URL: http://shop:8000
    ports:
      - 127.0.0.1:8000:8000
    secrets: [app_token, signing_key] # The app never gets the token that can run commands.
    depends_on:
      minutely: {condition: service_healthy}

  minutely:
    build: ..
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      MINUTELY_TOKEN_FILE: /run/secrets/minutely_token
      MINUTELY_APP_TOKEN_FILE: /run/secrets/app_token
      MINUTELY_APP_URL: http://shop:8000/tasks
      MINUTELY_SIGNING_KEY_FILE: /run/secrets/signing_key
      MINUTELY_GRACE: 25s
    # The grace, 5 s from TERM to KILL, and time to store the results.
    stop_grace_period: 40s
    volumes:
      - data:/data
    secrets: [minutely_token, app_token, signing_key]

secrets:
  minutely_token: {environment: MINUTELY_TOKEN}
  app_token: {environment: APP_TOKEN}
  signing_key: {environment: SIGNING_KEY}

volumes:
  data:
