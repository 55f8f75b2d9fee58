// An independent authorization server, whose own pages take any name and password. Usage: node provider.js PORT
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const issuer = `http://127.0.0.1:${port}`;

new Provider(issuer, {
  clients: [{ client_id: "chat", token_endpoint_auth_method: "none", redirect_uris: [`${issuer}/jwks`] }],
  scopes: ["openid", "offline_access", "read"],
  extraTokenClaims: (_, token) => ({ groups: token.accountId === "ann" ? ["writers"] : [] }),
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ scope: "read", audience, accessTokenFormat: "jwt" }),
      useGrantedResource: () => true,
    },
  },
}).listen(port, "127.0.0.1");
