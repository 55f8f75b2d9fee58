FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
COPY tool_servers tool_servers
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres,redis,otel]"

FROM python:3.14-slim
COPY --from=build /opt/gateway /opt/gateway
RUN install -d -o 10001 -g 10001 /data
ENV PATH=/opt/gateway/bin:$PATH
USER 10001:10001
# Mount gateway.yaml here. The default store is made beside it.
WORKDIR /data
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/healthz')"]
ENTRYPOINT ["tool-gateway"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
