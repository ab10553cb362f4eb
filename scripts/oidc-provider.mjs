// An OpenID Connect provider on the given port of loopback. A test posts a person's claims to /people, and then signs
// in under their `sub`.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);

/** @type {Map<string, {sub: string}>} */
const people = new Map();

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "console",
      client_secret: "shared",
      // Only such a client may be called back on any port of loopback.
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/api/oidc/callback"],
    },
  ],
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_context, sub) => ({ accountId: sub, claims: () => people.get(sub) ?? { sub } }),
});
const answer = provider.callback();

createServer(async (request, response) => {
  if (request.url !== "/people") {
    return answer(request, response);
  }
  const person = /** @type {{sub: string}} */ (await json(request));
  people.set(person.sub, person);
  response.end();
}).listen(port, "127.0.0.1", () => console.log("listening"));
