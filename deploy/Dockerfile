# One image for every service. From the repository's root: docker build -f deploy/Dockerfile -t lahar .
FROM python:3.11-slim AS build

# As constraints, the lock file pins what Lahar needs and leaves out the development tools.
COPY requirements.lock pyproject.toml README.md LICENSE /source/
COPY libs /source/libs
COPY services /source/services
RUN python -m venv --without-pip /opt/lahar \
 && pip --python /opt/lahar/bin/python install --no-cache-dir \
      --constraint /source/requirements.lock /source

FROM python:3.11-slim

# 999 is also the user of Redis's image, so under Compose the two can share private files.
# A new volume takes the owner of the folder that it is mounted on.
RUN groupadd --system --gid 999 lahar \
 && useradd --system --uid 999 --gid 999 --home-dir /var/lib/lahar lahar \
 && install -d -o 999 -g 999 -m 700 /var/lib/lahar \
 && install -d -o 999 -g 999 -m 755 /etc/lahar
COPY --from=build /opt/lahar /opt/lahar
ENV PATH=/opt/lahar/bin:$PATH LAHAR_HOME=/var/lib/lahar
USER 999:999
ENTRYPOINT ["lahar"]
