services:
  minutely:
    build: ..
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      MINUTELY_TOKEN: ${MINUTELY_TOKEN:?set it to a long random text}
      MINUTELY_GRACE: 25s
    # The grace, 5 s from TERM to KILL, and time to store the results.
    stop_grace_period: 40s
    volumes:
      - data:/data

volumes:
  data:
