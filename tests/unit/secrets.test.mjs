import assert from "node:assert/strict";
import { test } from "node:test";
import { hideSecrets, isSecret } from "../../web/script/values/secrets.js";

const JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl";
const UUID = "3f2b8c1e-9d4a-4e7b-8a61-0c5d2f9e7b13";
const HASH = "7f6c1bc0a9d84e2f5b3c6d7e8f90a1b2c3d4e5f6";

test("a key makes its value secret, however it is written", () => {
  const keys = `Card number|CVC|cvv2|One-time code|one-time-code|cc-number|cc-csc|PIN|API key|X-API-Key|apiKey|APIKey|Passwort|
    Neues Passwort wiederholen|Mot de passe|Contraseña|Hasło|Пароль|密码|パスワード|비밀번호|current-password|user[password]|password2|
    Password (8 or more characters)|Authorization|Set-Cookie|access_token|X-CSRFToken|csrfmiddlewaretoken|client_secret|Kreditkartennummer|
    Numéro de carte|Código de seguridad|2FA code|sessionid| PASSWORD * `;
  assert.deepEqual(
    keys.split("|").filter((key) => !isSecret(key, "4711")),
    [],
  );
});

test("a value's shape makes it secret under any key", () => {
  const values = [
    JWT,
    `ghp_${"a1B2".repeat(9)}`,
    `sk-proj-${"a1B2".repeat(9)}`,
    "4242 4242 4242 4242",
    "378282246310005",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIE",
    "postgres://app:hunter2@db/app",
  ];
  assert.deepEqual(
    values.filter((value) => !isSecret("Notes", value)),
    [],
  );
});

test("ordinary values are not secret", () => {
  const pairs = [
    ["limit", "1000"],
    ["order_id", "4242424242424242"],
    ["n", "4242424242424241"],
    ["id", UUID],
    ["commit", HASH],
    ["max_tokens", 100],
    ["token_type", "Bearer"],
    ["Author", "Ann"],
    ["Shipping", "Express"],
    ["Passenger", "Ann"],
    ["Secretary", "Bo"],
    ["code", "VALIDATION_FAILED"],
    ["code", 422],
    ["key", "Enter"],
    ["Postal code", "10115"],
    ["hasPassword", true],
    ["password", ""],
    ["password_min_length", 8],
    ["API key name", "CI"],
    ["at", 1767144459000],
    ["Cookie preferences", "All"],
    ["pageToken", "abc"],
    ["class", "sk-folding-cube-container"],
    ["Name on credit card", "Ann"],
    ["credentials", "include"],
    ["key", UUID],
  ];
  assert.deepEqual(
    pairs.filter(([key, value]) => isSecret(key, value)),
    [],
  );
});

test("secrets are taken out of addresses, bodies and sentences", () => {
  for (const [text, wanted] of [
    ["/a?limit=1000&api_key=abc&q=x#access_token=def", "/a?limit=1000&api_key=(hidden)&q=x#access_token=(hidden)"],
    ["/cb?code=4a9Xk2mQ7pLw3ZrT8&state=1", "/cb?code=(hidden)&state=1"],
    ["/login?next=%2Fa%3Ftoken%3Dabc", "/login?next=(hidden)"],
    ["user%5Bpassword%5D=a+b&name=Ann", "user%5Bpassword%5D=(hidden)&name=Ann"],
    ['{"user":{"password":"a \\" b","pin":1234},"n":1}', '{"user":{"password":"(hidden)","pin":(hidden)},"n":1}'],
    ['{"body":"{\\"password\\":\\"a b\\",\\"n\\":1}"}', '{"body":"{\\"password\\":\\"(hidden)\\",\\"n\\":1}"}'],
    ['{"password": "cut sho', '{"password": "(hidden)'],
    ["Authorization: Basic YTpi\nAccept: */*", "Authorization: (hidden)\nAccept: */*"],
    [`Signed in with ${JWT} and card 4242-4242-4242-4242.`, "Signed in with (hidden) and card (hidden)."],
    ["GET /a?token=abc: status 500", "GET /a?token=(hidden): status 500"],
    ["/login?next=/a?token=abc&n=1", "/login?next=/a?token=(hidden)&n=1"],
    ["https://ann:hunter2@host/a", "https://ann:(hidden)@host/a"],
  ])
    assert.equal(hideSecrets(text), wanted);
});

test("ordinary text is left as it is", () => {
  for (const text of [
    `/orders/4242424242424242?limit=1000&id=${UUID}&ref=${HASH}&q=50%`,
    "Invalid token: signature has expired",
    '{"max_tokens": 100, "orderId": 4242424242424242, "password": ["is too short"], "token": null}',
    "Bearer authentication failed",
    "SyntaxError: Unexpected token '<'",
    "at getToken (http://localhost:3000/src/token.ts:3:9)",
    "0.4242424242424242",
  ])
    assert.equal(hideSecrets(text), text);
});

test("a key is found however a body or a message joins it to its value", () => {
  for (const text of [
    'mutation { login(password:"hunter2") }',
    'password = "hunter2"',
    '{"password"  :\n        "hunter2"}',
    "<login><user>ann</user><ns:Password type='text'>hunter2</ns:Password></login>",
    "Using API key: hunter2",
    "One-time code: hunter2",
    "user=ann&pass=hunter2",
    "password=it's+hunter2&n=1",
  ]) {
    assert.doesNotMatch(hideSecrets(text), /hunter2/, text);
  }
});

test("a key also covers the items of its list, and a field that is only called value", () => {
  for (const [text, wanted] of [
    [
      '{"recovery_codes":["a1b2-c3d4", "e5f6-g7h8"],"ids":["a1"]}',
      '{"recovery_codes":["(hidden)", "(hidden)"],"ids":["a1"]}',
    ],
    ['{"otp":["4","7"]}', '{"otp":["(hidden)","(hidden)"]}'],
    [
      '{"password":{"value":"hunter2"},"city":{"value":"Ulm"}}',
      '{"password":{"value":"(hidden)"},"city":{"value":"Ulm"}}',
    ],
    [
      '[{"name":"password","value":"hunter2"},{"name":"city","value":"Ulm"}]',
      '[{"name":"password","value":"(hidden)"},{"name":"city","value":"Ulm"}]',
    ],
    ['{key: "STRIPE_SECRET", value: "hunter2"}', '{key: "STRIPE_SECRET", value: "(hidden)"}'],
  ])
    assert.equal(hideSecrets(text), wanted);
});

test("what only stands near a secret's word is shown", () => {
  for (const text of [
    '{"password":["required"],"pin":["must have 4 digits"],"tokens":["GPT4","is"]}',
    '[{"name":"password"},{"value":"Ulm"}]',
    '{"pass":12,"fail":0,"boarding_pass":"LH441","token_amount":"5"}',
    "Token refresh status: 401",
    "Wrong password for user: ann",
    "<label>Password</label><b>Ann</b>",
  ])
    assert.equal(hideSecrets(text), text);
  assert.ok(!isSecret("Parola chiave", "scarpe"));
});

test("a plural key hides its values, in a list or alone", () => {
  for (const [text, wanted] of [
    ['{"accessTokens":["a1b2", "c3d4"]}', '{"accessTokens":["(hidden)", "(hidden)"]}'],
    ['{"api_keys":["k-1"],"oldPasswords":["123456"]}', '{"api_keys":["(hidden)"],"oldPasswords":["(hidden)"]}'],
    ['{"passwords":["swordfish"]}', '{"passwords":["(hidden)"]}'],
    ['{"backupCodes":["abcd-efgh","ijkl-mnop"]}', '{"backupCodes":["(hidden)","(hidden)"]}'],
    ["/a?refresh_tokens=abc,def&n=1", "/a?refresh_tokens=(hidden)&n=1"],
    ['{"clientSecrets":"swordfish"}', '{"clientSecrets":"(hidden)"}'],
    [`{"tokens":["${HASH}"],"sessionIds":["${UUID}"]}`, '{"tokens":["(hidden)"],"sessionIds":["(hidden)"]}'],
    [`/login?next=/a?deviceTokens=${HASH}`, "/login?next=/a?deviceTokens=(hidden)"],
  ])
    assert.equal(hideSecrets(text), wanted);
});

test("a plural key that counts things, or lists ordinary ones, is shown", () => {
  for (const text of [
    '{"accessTokens":3,"secrets":12,"input_tokens":152000,"maxTokens":"128k"}',
    '{"cookies":"accepted","pins":["GPIO4"],"codes":["E42"],"address":"1 Main St"}',
    `{"keys":["${UUID}"],"cacheKeys":["${HASH}"],"pageTokens":["${HASH}"]}`,
  ])
    assert.equal(hideSecrets(text), text);
});
