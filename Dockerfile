# Empty, unless the build is given a context of this name.
FROM scratch AS project

FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && useradd --create-home --uid 1000 interlock \
    && install -d -o interlock -g interlock -m 700 /data

# A mount, so that the project's .env stays out of the image. Interlock is named again, so that a
# project which needs other versions of its libraries fails the build.
RUN --mount=type=bind,from=project,target=/project,rw cd /project \
    && if [ -f requirements.txt ]; then pip install --no-cache-dir /src -r requirements.txt; \
    elif [ -f pyproject.toml ] || [ -f setup.py ]; then pip install --no-cache-dir /src .; fi

USER 1000:1000
WORKDIR /home/interlock
ENV INTERLOCK_DATA_DIR=/data PYTHONUNBUFFERED=1
EXPOSE 8000
ENTRYPOINT ["interlock"]
