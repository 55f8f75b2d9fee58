# Behind Open WebUI; docs/guides/open-webui.md has its side. The defaults after `:-` are for a trial on loopback.
admin_key: ${GATEWAY_ADMIN_KEY:-trial-admin}

keys:
  - {name: webui, key: "${WEBUI_KEY:-trial-webui}", client: open-webui, agents: [assistant, chores]}
  - {name: embeddings, key: "${EMBEDDINGS_KEY:-trial-embeddings}", allowed_tools: []}

agents:
  assistant: {model_id: gpt-6.1-terra}
  chores: {model_id: gpt-6.1-terra, allowed_tools: []}    # for titles and tags; a cheaper model will do

tool_servers:
  math: {type: builtin, name: calculator}
