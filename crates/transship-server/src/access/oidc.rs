//! Asking an OpenID Connect provider who somebody is: the code flow, with PKCE, state and nonce.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, IssuerUrl,
    Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use serde_json::Value;
use transship_core::{Error, Result};
use transship_engine::OidcOptions;
use url::Url;

use super::cookies::derived;
use super::identity::{self, Identity};
use crate::address::{Address, is_private};

const PATIENCE: Duration = Duration::from_secs(15);

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub struct Provider {
    options: OidcOptions,
    issuer: IssuerUrl,
    callback: RedirectUrl,
    http: reqwest::Client,
}

/// One try at signing in. All its secrets follow from this seed, which the browser keeps, so any server can finish it.
pub struct Attempt<'a>(pub &'a str);

impl Attempt<'_> {
    pub fn state(&self) -> String {
        derived("oidc state", self.0)
    }

    fn nonce(&self) -> Nonce {
        Nonce::new(derived("oidc nonce", self.0))
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(derived("oidc verifier", self.0))
    }
}

fn failed(cause: impl std::error::Error) -> Error {
    let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| (*cause).source());
    Error::system(format!(
        "signing in through OIDC: {}",
        causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    ))
}

impl Provider {
    /// The provider is not asked yet, so the server starts while it is down.
    pub fn new(options: &OidcOptions, address: &Address) -> Result<Self> {
        let issuer = IssuerUrl::new(options.issuer.clone()).ok().filter(|issuer| is_private(issuer.url()));
        let issuer =
            issuer.ok_or_else(|| Error::usage("server.oidc.issuer must be the provider's https:// address"))?;
        if options.client_id.is_empty() {
            return Err(Error::usage("server.oidc needs `client_id`"));
        }
        identity::check_rules(&options.roles)?;
        let callback = RedirectUrl::new(format!("{}/api/oidc/callback", address.origin)).map_err(Error::usage)?;
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        Ok(Self { options: options.clone(), issuer, callback, http: http.build().map_err(failed)? })
    }

    /// With the keys that the provider has now.
    async fn client(&self) -> Result<Client> {
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await.map_err(failed)?;
        let secret = self.options.client_secret.as_ref().map(|secret| ClientSecret::new(secret.expose().to_owned()));
        let client =
            CoreClient::from_provider_metadata(metadata, ClientId::new(self.options.client_id.clone()), secret);
        Ok(client.set_redirect_uri(self.callback.clone()))
    }

    /// Where the person signs in.
    pub async fn entrance(&self, attempt: &Attempt<'_>) -> Result<Url> {
        let client = self.client().await?;
        let (state, nonce) = (CsrfToken::new(attempt.state()), attempt.nonce());
        let scopes = ["email", "profile"].into_iter().chain(self.options.scopes.iter().map(String::as_str));
        let (url, ..) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, move || state, move || nonce)
            .add_scopes(scopes.map(|scope| Scope::new(scope.to_owned())))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&attempt.verifier()))
            .url();
        Ok(url)
    }

    pub async fn identify(&self, attempt: &Attempt<'_>, code: String) -> Result<Identity> {
        let client = self.client().await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(failed)?;
        let tokens = exchange.set_pkce_verifier(attempt.verifier()).request_async(&self.http).await.map_err(failed)?;
        let id_token = tokens.id_token().ok_or_else(|| Error::system("the OIDC provider has sent no ID token"))?;
        let subject =
            id_token.claims(&client.id_token_verifier(), &attempt.nonce()).map_err(failed)?.subject().to_string();

        // The library has checked the token, but keeps only the standard claims.
        let payload =
            URL_SAFE_NO_PAD.decode(id_token.to_string().split('.').nth(1).unwrap_or_default()).map_err(failed)?;
        let mut claims = vec![serde_json::from_slice::<Value>(&payload).map_err(failed)?];
        if let Some(url) = client.user_info_url() {
            let request = self.http.get(url.as_str()).bearer_auth(tokens.access_token().secret());
            let answer = request.send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
            let more: Value = answer.json().await.map_err(failed)?;
            claims.extend((more["sub"] == subject.as_str()).then_some(more));
        }
        Ok(Identity::of(&self.options, &subject, &claims))
    }
}
