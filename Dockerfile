# Empty, unless the build is given a context of this name.
FROM scratch AS project

FROM python:3.12-slim

# uv needs it for a dependency that is in a Git repository.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[traces]" \
    && useradd --create-home --uid 1000 interlock \
    && install -d -o interlock -g interlock -m 700 /data

# The agents get an environment of their own, and its overlay is in the home folder's cache.
ENV HOME=/home/interlock INTERLOCK_PYTHON=/opt/project
# A mount, so that the project's .env stays out of the image.
RUN --mount=type=bind,from=project,target=/project,rw cd /project \
    && UV_NO_CACHE=1 interlock install /opt/project \
    && chown -R interlock:interlock /home/interlock

USER 1000:1000
WORKDIR /home/interlock
ENV INTERLOCK_DATA_DIR=/data PYTHONUNBUFFERED=1
EXPOSE 8000
ENTRYPOINT ["interlock"]
