// The form for each kind of connection. A field's key is a path in headrace.yaml, or with @ a part
// of the URL. `span` is its width in sixths.

const field = (key, label, more) => ({ key, label, span: 3, ...more });
const secret = (key, label, more) => field(key, label, { secret: true, ...more });
const file = (key, label, placeholder) => field(key, label, { placeholder });

const host = (placeholder) =>
  field("@host", "Host", { span: 4, placeholder, required: true, hint: "Or paste a whole URL here." });
const port = (placeholder) => field("@port", "Port", { span: 2, placeholder, pattern: "\\d{1,5}" });
const LOGIN = [field("username", "User"), secret("password", "Password")];
const DATABASE = field("@path", "Database", { span: 6, required: true });
const OPTIONS = field("@query", "Parameters of the URL", { span: 6, placeholder: "name=value&name=value" });

const TLS_MODES = {
  verify: "Check the certificate and the host name",
  verifyCa: "Check the certificate alone",
  unverified: "Encrypt, and check nothing",
};
const tls = (usual) => ({
  title: "TLS",
  hint: "Files are on the service's machine. Their paths start at the project's folder.",
  fields: [
    field("tls", "TLS", { span: 6, options: { "": `Default: ${usual}`, ...TLS_MODES, off: "Off" } }),
    file("caFile", "Authority's file", "certificates/ca.pem"),
    secret("caPassword", "Trust store's password"),
    file("certFile", "Client certificate's file", "PEM, PKCS#12 or JKS"),
    secret("certPassword", "Key store's password"),
    file("keyFile", "Client key's file"),
    secret("keyPassword", "Key's password"),
    secret("ca", "Or paste the authority", { span: 2, lines: 2 }),
    secret("cert", "Or paste the certificate", { span: 2, lines: 2 }),
    secret("key", "Or paste the key", { span: 2, lines: 2 }),
  ],
});
const DATABASE_TLS = tls("checked, unless the server is on this machine");
const MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER"];

export const KINDS = {
  mysql: {
    title: "MySQL",
    icon: "Database",
    schemes: ["mysql", "mariadb"],
    hasTables: true,
    fields: [host("127.0.0.1"), port("3306"), DATABASE, ...LOGIN],
    more: [DATABASE_TLS, { title: "Other", fields: [OPTIONS] }],
  },
  postgres: {
    title: "PostgreSQL",
    icon: "Database",
    schemes: ["postgres", "postgresql"],
    hasTables: true,
    fields: [host("127.0.0.1"), port("5432"), DATABASE, ...LOGIN],
    more: [
      DATABASE_TLS,
      {
        title: "Other",
        fields: [
          field("searchPath", "Schemas", { placeholder: "sales, public" }),
          field("connectTimeout", "Time to connect", { placeholder: "10s" }),
          OPTIONS,
        ],
      },
    ],
  },
  kafka: {
    title: "Kafka",
    icon: "Waves",
    schemes: ["kafka"],
    hasTables: true,
    fields: [
      field("@host", "Brokers", {
        span: 6,
        placeholder: "broker1:9092,broker2:9092",
        hint: "Leave it empty if you paste client properties below.",
      }),
      field("sasl", "Login", {
        span: 2,
        options: { "": "Automatic", ...Object.fromEntries(MECHANISMS.map((each) => [each, each])) },
      }),
      ...LOGIN.map((each) => ({ ...each, span: 2 })),
    ],
    more: [
      {
        title: "Client properties",
        hint: "As your provider gives them, for Java or librdkafka. Their passwords are stored as secrets.",
        fields: [
          field("properties", "Properties", {
            span: 6,
            lines: 6,
            placeholder: "bootstrap.servers=broker:9092\nsecurity.protocol=SASL_SSL",
          }),
        ],
      },
      tls("checked, with a login on another machine"),
      {
        title: "Schema registry",
        fields: [
          field("schemaRegistry.url", "Registry's URL", { span: 6, placeholder: "https://host:8081" }),
          field("schemaRegistry.username", "Registry's user"),
          secret("schemaRegistry.password", "Registry's password"),
          secret("schemaRegistry.token", "Or a bearer token"),
          file("schemaRegistry.caFile", "Registry authority's file"),
        ],
      },
      {
        title: "OAuth and Kerberos",
        fields: [
          field("oauth.tokenUrl", "Token endpoint", { placeholder: "https://host/token" }),
          field("oauth.scope", "Scope"),
          field("oauth.clientId", "Client id"),
          secret("oauth.clientSecret", "Client secret"),
          file("keytab", "Keytab's file"),
          field("kerberosService", "Kerberos service", { placeholder: "kafka" }),
        ],
      },
      { title: "Other", fields: [OPTIONS] },
    ],
  },
  mqtt: {
    title: "MQTT",
    icon: "Radio",
    schemes: ["mqtt", "mqtts", "tcp", "ssl"],
    fields: [host("127.0.0.1"), port("1883"), ...LOGIN],
    more: [tls("off, unless the URL was mqtts://"), { title: "Other", fields: [OPTIONS] }],
  },
  sftp: {
    title: "SFTP",
    icon: "Folder",
    schemes: ["sftp"],
    fields: [
      host("files.example.com"),
      port("22"),
      ...LOGIN,
      field("@path", "Folder", { span: 6, placeholder: "Default: the user's home", isRooted: true }),
      field("hostKey", "Host key", {
        span: 6,
        lines: 1,
        isList: true,
        placeholder: "SHA256:… or ssh-ed25519 AAAA…",
        hint: "Test shows the key that the server has. Check it with the server's operator.",
      }),
    ],
    more: [
      {
        title: "Private key",
        fields: [
          file("keyFile", "Key's file"),
          secret("passphrase", "Passphrase"),
          secret("key", "Or paste the key", { span: 6, lines: 3 }),
        ],
      },
      {
        title: "Other",
        fields: [
          file("knownHosts", "File of known hosts", "~/.ssh/known_hosts"),
          field("timeout", "Time to answer", { placeholder: "30s" }),
        ],
      },
    ],
  },
  s3: {
    title: "S3",
    icon: "Box",
    schemes: ["s3"],
    fields: [
      field("@host", "Bucket", { required: true }),
      field("@path", "Prefix", { isVerbatim: true }),
      field("endpoint", "Endpoint", { placeholder: "Default: Amazon's" }),
      field("region", "Region", { placeholder: "us-east-1" }),
      field("accessKeyId", "Access key id"),
      secret("secretAccessKey", "Secret access key"),
    ],
    more: [
      {
        title: "Other",
        fields: [
          field("credentials", "Credentials", {
            options: { "": "The key above", ambient: "This machine's own", anonymous: "None" },
          }),
          secret("sessionToken", "Session token"),
          field("pathStyle", "Bucket's name", { options: { "": "In the path", false: "In the host" } }),
          file("caFile", "Authority's file"),
        ],
      },
    ],
  },
  duckdb: {
    title: "DuckDB",
    icon: "HardDrive",
    schemes: ["duckdb"],
    hasTables: true,
    fields: [
      field("@file", "File", { span: 4, required: true, placeholder: "data/shop.duckdb" }),
      field("memory", "Memory", { span: 2, placeholder: "1GiB" }),
    ],
    more: [],
  },
};

/** For an entry whose kind cannot be told. */
const UNKNOWN = { title: "Unknown", icon: "Plug", schemes: [], fields: LOGIN, more: [] };

/** In place of the URL's parts, where a secret or an expression is among them. */
export const WHOLE_URL = field("url", "URL", { span: 6, required: true });

export const kindOf = (name) => (Object.hasOwn(KINDS, name ?? "") ? KINDS[name] : UNKNOWN);

export const kindOfUrl = (url) =>
  Object.keys(KINDS).find((each) => KINDS[each].schemes.includes(String(url).split(":")[0].toLowerCase()));
