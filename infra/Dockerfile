# Build from the repository's root: docker build -f infra/Dockerfile -t peoplecount .
FROM python:3.14-slim
COPY pyproject.toml requirements.txt README.md /source/
COPY countcore /source/countcore
COPY tasks /source/tasks
COPY flows /source/flows
RUN pip install --no-cache-dir --constraint /source/requirements.txt /source \
    && rm -r /source \
    && useradd --create-home peoplecount
USER peoplecount
WORKDIR /home/peoplecount
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false OPENBLAS_NUM_THREADS=1
# The demo compiles the kernels into the user's cache, so that no container has to.
RUN peoplecount demo /tmp/demo && rm -r /tmp/demo .prefect && mkdir -p .cache/huggingface
CMD ["peoplecount", "--help"]
