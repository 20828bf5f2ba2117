FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && rm -rf /src \
    && useradd --create-home interlock \
    && install -d -o interlock -m 700 /data

USER interlock
WORKDIR /home/interlock
ENV INTERLOCK_DATA_DIR=/data
ENTRYPOINT ["interlock"]
