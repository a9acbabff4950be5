// The one rule for what an agent is not shown. It goes by a value's key, and by its shape.

export const HIDDEN = "(hidden)";

/** Matches any of these whole words, in the output of `wordsOf`. @param {string[]} lines */
const anyWord = (...lines) => new RegExp(` (?:${lines.join("|")})(?= )`, "u");

/** Keys whose value is secret, whatever it looks like. */
const SECRET_KEY = anyWord(
  "\\S*(?:pass ?(?:word|wort|phrase|code)|passwd|kennwort|wachtwoord|losenord|adgangskode|passord|salasana)",
  "pwd|pw|mot de passe|contrasena|senha|palavra passe|has[lł]o|heslo|jelszo|sifre\\S*|parola|парол\\S*|kata sandi|mat khau",
  "\\S*secret|secreto|segredo|geheim\\S+|\\S*token|jwt|bearer",
  "(?:api|access|private|signing|encryption|license|master|subscription) ?(?:key|schlussel)|(?:cle|clave|chave|chiave) (?:\\S+ )?api",
  "(?:authorization|cookie)(?= $)|(?:php|j)?sess(?:ion)?id",
  "(?:card|cc) ?(?:number|num|no)|credit ?card|\\S*kartennummer|kaartnummer|numero (?:\\S+ ){1,2}(?:carte|tarjeta|cartao|carta)|номер карты",
  "cv[cv]|csc|pin|otp|totp|ssn|social security|(?:seed|recovery) phrase|mnemonic",
  "(?:one time|security|verification|recovery|backup|auth|authentication|authenticator|sms|mfa|2 fa|two factor) codes?|code verifier",
  "(?:sicherheits|einmal|bestatigungs)code|prufnummer|cryptogramme|cod(?:e|igo|ice) d[ei] (?:se[cg]ur|sicur|verific)\\S+",
);
/** The same, in scripts that have no spaces between words. */
const SECRET_SIGNS =
  /密码|密碼|密钥|验证码|驗證碼|卡号|パスワード|暗証番号|カード番号|認証コード|비밀번호|인증번호|카드 ?번호|كلمة المرور|סיסמה|पासवर्ड|รหัสผ่าน/;
/** Plurals of secret keys that are mostly ordinary: a language model's tokens, a cookie banner's choice, a board's pins. */
const AMBIGUOUS_PLURAL = /(?:(?<!(?:access|refresh|auth|bearer|csrf| id) ?)token| cookie| pin)s $/;
/** Keys that often hold something ordinary, so that only an opaque value counts. */
const AMBIGUOUS_KEY = new RegExp(
  ` (?:key|code|auth|pass|session|session id|sid|sig|signature|ticket|credential|csrf|xsrf)s? $|${AMBIGUOUS_PLURAL.source}`,
);
const SMALL_COUNT = /^\d{1,3}$/;
/** Keys that say something about a secret, or use its word for something else. */
const ORDINARY_KEY = new RegExp(
  " (?:id|name|type|kind|label|hint|count|length|limit|usage|url|uri|endpoint|policy|strength|status|errors?|at|" +
    "expires(?: in)?|expiry|expiration(?: date)?|ttl|scopes?|symbol|holder|brand|colou?r|amount|balance|price) $|" +
    " (?:page|next|continuation|design|per) tokens? | (?:map|gpio) pins? | secret santa | parola chiave | name on | (?:sort|cache|idempotency|object) keys? ",
);
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/;
const NUMBERING_KEY = / (?:id|order|invoice|tracking|imei|sku|ean|isbn|barcode|serial|phone|timestamp) /;

const TOKEN = new RegExp(
  [
    "-----BEGIN [A-Z ]*PRIVATE KEY[^]*?(?:-----END [A-Z ]*-----|$)",
    "(?<![\\w-])eyJ[\\w-]{8,}\\.[\\w-]{2,}(?:\\.[\\w-]*)*",
    "(?<=\\bBearer )(?=[a-z]{0,40}[^a-z\\s,.;:\"'])[\\w.~+/=|-]{8,}",
    "(?<![\\w-])(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|sk-|npm_|hf_|shpat_|AIza|ya29\\.|SG\\.)" +
      "(?=[\\w.-]{0,40}[A-Za-z\\d]{16}|\\d{6})(?=[\\w.-]{0,60}[A-Z\\d])[\\w.-]{16,}",
    "\\b(?:AKIA|ASIA)[A-Z\\d]{16}\\b",
    // The password in an address.
    "(?<=://[^\\s/:@]{0,100}:)[^\\s/@]{1,200}(?=@)",
  ].join("|"),
  "g",
);
const LONG_NUMBER = /(?<![\w./-])(?:\d{14,16}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?![\w-]|\.\d)/g;
const CARD_ISSUER = /^(?:(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12})$/;

/** A key as lower-case words without accents, each between spaces. @param {string} key */
function wordsOf(key) {
  const spaced = key.slice(0, 200).replace(/(\p{Ll})(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll})|(\d)(\p{L})/gu, "$1$3$5 $2$4$6");
  const plain = spaced.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return ` ${plain.replace(/[^\p{L}\d]+|(?<=\p{L})\d+/gu, " ").trim()} `;
}

/** @param {string} number @param {string} key */
function isCardNumber(number, key) {
  const digits = number.replace(/\D/g, "");
  const luhn = [...digits].reverse().map((digit, place) => Number(place % 2 ? "0246813579"[Number(digit)] : digit));
  const isValid = CARD_ISSUER.test(digits) && luhn.reduce((sum, digit) => sum + digit) % 10 === 0;
  return isValid && !NUMBERING_KEY.test(wordsOf(key));
}

/** @param {string} key @param {string} text */
function keyMakesSecret(key, text) {
  const words = wordsOf(key);
  const isOpaque = /^[\w.~+/=%:-]{16,}$/.test(text) && /\d[A-Za-z]|[a-z]\d/.test(text) && /[a-z]/.test(text);
  if (/^ keys? $/.test(words) && UUID.test(text)) return false;
  if (words.endsWith(" session id ")) return isOpaque;
  if (/^(?: (?:user|db|smtp|admin|new|old))? pass $/.test(words)) return !SMALL_COUNT.test(text);
  if (ORDINARY_KEY.test(words)) return false;
  if (SECRET_KEY.test(words) || SECRET_SIGNS.test(key)) return true;
  if (AMBIGUOUS_KEY.test(words) && isOpaque) return true;
  const singular = words.replace(/s $/, " ");
  return SECRET_KEY.test(singular) && !AMBIGUOUS_PLURAL.test(words) && !SMALL_COUNT.test(text);
}

/**
 * Whether a value must be hidden. An empty value, a flag and an object never are: an object's fields are judged singly.
 * @param {string} key A label, a field's name or autocomplete token, a header, a query key or a JSON key.
 * @param {unknown} value
 */
export function isSecret(key, value) {
  if (!["string", "number", "bigint"].includes(typeof value)) return false;
  const text = String(value).trim();
  if (/^(?:|true|false|null|undefined)$/.test(text)) return false;
  if (keyMakesSecret(key, text) || text.search(TOKEN) >= 0) return true;
  return text.match(LONG_NUMBER)?.[0] === text && isCardNumber(text, key);
}

const WORD = String.raw`[\p{L}\d_%.[\]-]`;
/** A key, and what joins it to its value. */
const KEY = new RegExp(
  [
    // `"key": `, also in JSON within JSON.
    String.raw`(?<quote>\\*["'])(?<quoted>[^"'\\\n]{1,60})\k<quote>\s{0,8}(?::|=>)\s{0,80}`,
    // `key=` or `key: `, and with any spacing before a quote.
    String.raw`(?<!${WORD})(?<bare>${WORD}{1,60})(?<sign> ?[:=] ?(?=\\*["'])|=|: )`,
    String.raw`<(?<tag>[\w:.-]{1,60})(?: [^<>]{0,200})?>(?=[^<]{1,4000}</\k<tag>>)`,
  ].join("|"),
  "gu",
);
/** A quoted value, which may be cut short, at each depth of JSON within JSON. */
const QUOTED = /(")((?:[^"\\\n]|\\.)*)|(')([^'\n]*)|(\\+")(.*?)(?=\5|$)/my;
/** Where a value without quotes ends, by what it follows. */
const UNQUOTED = {
  header: /^(?![[{(])[^\n"]*/,
  query: /^(?:[^\s&#"'<>;\\]|'(?=[\w+%&]))*(?<!:)/,
  tag: /^[^<]*/,
  other: /^(?![[{(])[^\s,;"}\])]*/,
};
/** Fields whose value says what the field `value` beside them holds. */
const NAMING_KEY = /^(?:name|key|field|label)$/i;

/** @typedef {{start: number, value: string}} Span */

/** @param {string} text */
function decoded(text) {
  return new URLSearchParams(`v=${text}`).get("v") ?? text;
}

/** @param {string} text @param {number} at @returns {(Span & {end: number}) | undefined} */
function quotedAt(text, at) {
  QUOTED.lastIndex = at;
  const [, quote, value] = QUOTED.exec(text)?.filter((group) => group !== undefined) ?? [];
  if (quote) return { start: at + quote.length, value, end: at + 2 * quote.length + value.length };
}

/**
 * The items of a list that may be secrets. A validator lists its complaints under a field's key too,
 * so an item needs a digit unless the key is a plural.
 * @param {string} text
 * @param {number} at Just inside the list.
 * @param {string} key
 */
function itemsAt(text, at, key) {
  const form = /[^s]s $/.test(wordsOf(key)) ? /^\S+$/ : /^\S*\d\S*$/;
  const items = [];
  for (let item; (item = quotedAt(text, at + text.slice(at, at + 200).search(/[^\s,]|$/))); at = item.end) {
    if (form.test(item.value)) items.push(item);
  }
  return items;
}

/**
 * The value that follows a key, or the items of its list.
 * @param {string} text
 * @param {RegExpExecArray} match
 * @param {string} key
 * @returns {Span[]}
 */
function valuesAfter(text, { 0: whole, index, groups: { bare = "", sign, tag } = {} }, key) {
  const start = index + whole.length;
  const quoted = quotedAt(text, start);
  if (quoted) return [quoted];
  const rest = text.slice(start, start + 4000);
  if (/^\[\s*\\*["']/.test(rest)) return itemsAt(text, start + 1, key);
  const isHeader = sign === ": " && /(?:authorization|cookie)$/i.test(bare);
  // In "Invalid token: signature has expired", a sentence follows the colon.
  if (sign === ": " && !isHeader && /^\p{L}\p{Ll}* \p{L}/u.test(rest)) return [];
  const form = UNQUOTED[isHeader ? "header" : sign === "=" ? "query" : tag ? "tag" : "other"];
  return [{ start, value: form.exec(rest)?.[0] ?? "" }];
}

/**
 * In a sentence a key may have two words, as in "API key: ". The first counts only if it is no key by itself,
 * as it is in "password for: ".
 * @param {string} text
 * @param {RegExpExecArray} match
 */
function keyOf(text, { index, groups: { quoted, bare, sign, tag } = {} }) {
  const key = decoded(quoted ?? bare ?? tag);
  const before = sign?.includes(":") && /([\p{L}\d-]+) $/u.exec(text.slice(Math.max(0, index - 20), index))?.[1];
  const isTwoWords = before && !keyMakesSecret(before, "") && keyMakesSecret(`${before} ${key}`, "");
  return isTwoWords ? `${before} ${key}` : key;
}

/**
 * @param {string} source
 * @param {string[]} found Gathers the values that were hidden for their keys.
 * @param {number} depth How many times the text has been decoded.
 * @returns {string}
 */
function withoutSecrets(source, found, depth = 0) {
  const text = source.replace(TOKEN, HIDDEN).replace(LONG_NUMBER, (number, _, at, all) => {
    const key = /([\p{L}_-]+)[^\p{L}\d]{1,4}$/u.exec(all.slice(Math.max(0, at - 40), at))?.[1] ?? "";
    return isCardNumber(number, key) ? HIDDEN : number;
  });
  let shown = "";
  let [done, lookedAt] = [0, 0];
  /** What a field called `value` stands for, from this place to the end of the object. */
  let subject = { key: "", from: 0 };
  for (const match of text.matchAll(KEY)) {
    const end = match.index + match[0].length;
    let key = keyOf(text, match);
    if (/^value$/i.test(key) && !text.slice(subject.from, end).includes("}")) key = subject.key;
    // Looking at the rest of a value again for each key inside it would take quadratic time.
    const isInValue = match.index < lookedAt;
    if (match.index < done || (isInValue && !keyMakesSecret(key, "") && !AMBIGUOUS_KEY.test(wordsOf(key)))) continue;
    const isQuery = match.groups?.sign === "=";
    for (const { start, value } of valuesAfter(text, match, key)) {
      if (text[end] === "{" || NAMING_KEY.test(key)) subject = { key: value || key, from: end };
      if (isQuery) lookedAt = Math.max(lookedAt, start + value.length);
      const plain = isQuery ? decoded(value) : value;
      // A value may be an encoded address, with a query of its own.
      const holdsOne = !isInValue && plain !== value && depth < 2 && withoutSecrets(plain, found, depth + 1) !== plain;
      if (!holdsOne && !isSecret(key, plain)) continue;
      found.push(plain);
      shown += text.slice(done, start) + HIDDEN;
      done = start + value.length;
    }
  }
  return shown + text.slice(done);
}

/** Free text, an address or a body, with each secret in it replaced. The text may be cut short. @param {string} text */
export const hideSecrets = (text) => withoutSecrets(text, []);

/**
 * Hides a request's secrets in its answer, where a validator may repeat them under any key.
 * @param {string} answer
 * @param {string} request
 */
export function hideEchoes(answer, request) {
  /** @type {string[]} */
  const found = [];
  withoutSecrets(request, found);
  // A short one may well be part of something else, unless it stands in quotes.
  const hide = (/** @type {string} */ text, /** @type {string} */ secret) =>
    secret.length < 6 ? text.replaceAll(`"${secret}"`, `"${HIDDEN}"`) : text.replaceAll(secret, HIDDEN);
  return found.reduce(hide, answer);
}
