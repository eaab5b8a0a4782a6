# Offshoot on top of an image with a project's toolchain. The launcher builds this when it needs it.
ARG BASE=docker.io/library/debian:stable-slim
FROM $BASE
USER root

# An image that has git is taken as it is.
RUN command -v git || { \
        apt-get update && \
        apt-get install --yes --no-install-recommends ca-certificates git python3 python3-pip python3-venv && \
        rm -rf /var/lib/apt/lists/*; }

# Many programs fail for a user who has no name. A new volume takes its owner from the directory that it covers.
ARG USER_ID=1000
RUN mkdir -p /var/lib/offshoot/home /var/lib/offshoot/tmp && chmod 700 /var/lib/offshoot && \
    chown -R "$USER_ID" /var/lib/offshoot && \
    { grep -q "^[^:]*:[^:]*:$USER_ID:" /etc/passwd || \
      echo "offshoot:x:$USER_ID:$USER_ID::/var/lib/offshoot/home:/bin/bash" >>/etc/passwd; }

LABEL offshoot.user=$USER_ID
COPY offshoot /usr/bin/offshoot
# The sandbox cannot keep its layers on a container's own file system, so /var/lib/offshoot must be a volume.
ENV OFFSHOOT_HOME=/var/lib/offshoot/state OFFSHOOT_MODELS=/var/lib/offshoot/models
USER $USER_ID
ENTRYPOINT ["/usr/bin/offshoot"]
