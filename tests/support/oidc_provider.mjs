// Runs npm's oidc-provider on loopback. Usage: node oidc_provider.mjs CONFIGURATION_FILE
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { modules, issuer, port, keys, client, groups } = JSON.parse(readFileSync(process.argv[2]));
const { Provider } = createRequire(`${modules}/`)("oidc-provider");
const buildPage = (body) => `<!doctype html><title>Provider</title>${body}`;

const provider = new Provider(issuer, {
  jwks: { keys },
  clients: [client],
  cookies: { keys: ["test"] },
  pkce: { required: () => true },
  claims: { email: ["email"], groups: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, groups: groups[sub] }),
  }),
  // The default pages load fonts from the internet, so each is replaced.
  renderError: (context, error) => (context.body = buildPage(error.error_description)),
  features: {
    devInteractions: { enabled: false },
    revocation: { enabled: true },
    deviceFlow: {
      enabled: true,
      userCodeConfirmSource: (context, form) =>
        (context.body = buildPage(`${form}<button form="op.deviceConfirmForm">Confirm</button>`)),
      successSource: (context) => (context.body = buildPage("Device approved")),
    },
    // The device flow gets a JWT access token. The code flow gets an opaque one, for the UserInfo endpoint.
    resourceIndicators: {
      defaultResource: (context) => (context.oidc.route === "device_authorization" ? "urn:burnwarden" : undefined),
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "", audience: client.client_id, accessTokenFormat: "jwt" }),
    },
  },
  extraTokenClaims: (_, token) => ({ groups: groups[token.accountId] }),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const accountId = context.query.user;
  if (!accountId) return (context.body = buildPage('<form><input name="user" aria-label="User"></form>'));
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});
provider.listen(port, "127.0.0.1");
