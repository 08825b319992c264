FROM python:3.12-slim

# "cpu", or a CUDA build such as "cu130". Torch's wheels bring CUDA with them, so one base image serves both.
ARG TORCH=cpu

ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/cache/huggingface \
    NUMBA_CACHE_DIR=/cache/numba \
    TALKING_CACHE=/cache/talking \
    TALKING_AVATARS=/cache/avatars

RUN useradd --create-home --uid 1000 talking && install -d -o talking /cache
WORKDIR /app

COPY requirements.txt .
RUN pip install --no-deps --constraint requirements.txt --index-url "https://download.pytorch.org/whl/${TORCH}" torch \
    && pip install --requirement requirements.txt
COPY . .
RUN pip install --no-deps --editable . && python -m compileall -q talking && chmod -R a+rX .

USER talking
VOLUME /cache
EXPOSE 7860
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7860/config', timeout=20)"]
ENTRYPOINT ["python", "app.py", "--host", "0.0.0.0", "--port", "7860"]
