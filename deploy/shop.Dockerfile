# The example app. Your own app has its own image.
FROM python:3.13-slim
RUN pip install --no-cache-dir flask standardwebhooks
COPY shop.py /app/shop.py
USER 10001:10001
CMD ["python", "/app/shop.py"]
