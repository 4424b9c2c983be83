/* OpenSSL reads and writes only memory here, so the socket's deadline holds for the handshake too.
 * The thread's queue of OpenSSL errors is shared with the application, and is left empty. */
#include "upstream/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 16384 };

struct tls {
    SSL *ssl;
    const struct socket *socket;
};

static bool fail_with_error(struct attempt *attempt, const char *what)
{
    unsigned long error = ERR_peek_error();
    const char *reason = ERR_GET_LIB(error) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(error))
                                                           : ERR_reason_error_string(error);
    snprintf(attempt->why, sizeof attempt->why, "%s: %s", what, reason ? reason : "it was ended");
    ERR_clear_error();
    return false;
}

/* The system's directory is read one certificate at a time, as needed. Its bundle is left out,
 * because parsing all of that takes longer than a call may. */
static bool load_authorities(SSL_CTX *context, const char *path)
{
    return *path ? SSL_CTX_load_verify_locations(context, path, NULL)
                 : SSL_CTX_set_default_verify_dir(context);
}

struct trust *trust_new(const char *path, struct attempt *attempt)
{
    /* A lease may be renewed, or a handle closed, while the process exits. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || !load_authorities(context, path)) {
        fail_with_error(attempt, "cannot load the certificates to trust");
        SSL_CTX_free(context);
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return (struct trust *)context;
}

void trust_free(struct trust *trust)
{
    SSL_CTX_free((SSL_CTX *)trust);
}

static bool flush(const struct tls *tls, struct attempt *attempt)
{
    char *bytes;
    BIO *out = SSL_get_wbio(tls->ssl);
    long size = BIO_get_mem_data(out, &bytes);
    return socket_send(tls->socket, bytes, (size_t)size, attempt) && BIO_reset(out) == 1;
}

/* After an OpenSSL call has given `result` and not succeeded: whether to make it again. */
static bool feed(const struct tls *tls, int result, struct attempt *attempt)
{
    char bytes[PIECE_BYTES];
    if (SSL_get_error(tls->ssl, result) != SSL_ERROR_WANT_READ)
        return fail_with_error(attempt, "TLS failed");
    size_t size =
        flush(tls, attempt) ? socket_receive(tls->socket, bytes, sizeof bytes, attempt) : 0;
    return size > 0 && (BIO_write(SSL_get_rbio(tls->ssl), bytes, (int)size) > 0 ||
                        fail_with_error(attempt, "TLS failed"));
}

static bool expect_host(SSL *ssl, const struct address *address)
{
    if (address->kind != HOST_NAME)
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), address->host);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(ssl, address->host) && SSL_set_tlsext_host_name(ssl, address->host);
}

static bool shake_hands(const struct tls *tls, const struct address *address,
                        struct attempt *attempt)
{
    SSL_set_bio(tls->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!SSL_get_rbio(tls->ssl) || !SSL_get_wbio(tls->ssl) || !expect_host(tls->ssl, address))
        return fail_with_error(attempt, "TLS failed");
    for (int result; (result = SSL_connect(tls->ssl)) != 1;) {
        if (feed(tls, result, attempt))
            continue;
        long verdict = SSL_get_verify_result(tls->ssl);
        if (verdict != X509_V_OK)
            snprintf(attempt->why, sizeof attempt->why, "its certificate is not trusted: %s",
                     X509_verify_cert_error_string(verdict));
        return false;
    }
    return true; /* the last message goes with the first command */
}

struct tls *tls_start(struct trust *trust, const struct socket *socket,
                      const struct address *address, struct attempt *attempt)
{
    ERR_clear_error();
    struct tls *tls = malloc(sizeof *tls);
    if (tls)
        *tls = (struct tls){SSL_new((SSL_CTX *)trust), socket};
    if (!tls || !tls->ssl)
        attempt_fail(attempt, strerror(ENOMEM));
    else if (shake_hands(tls, address, attempt))
        return tls;
    tls_free(tls);
    return NULL;
}

void tls_free(struct tls *tls)
{
    if (tls)
        SSL_free(tls->ssl);
    free(tls);
}

/* In pieces, so that an idle connection keeps no large buffer. */
bool tls_send(struct tls *tls, const void *data, size_t size, struct attempt *attempt)
{
    ERR_clear_error();
    for (size_t done = 0; done < size;) {
        int result = SSL_write(tls->ssl, (const char *)data + done,
                               size - done < PIECE_BYTES ? (int)(size - done) : PIECE_BYTES);
        if (!(result > 0 ? flush(tls, attempt) : feed(tls, result, attempt)))
            return false;
        done += result > 0 ? (size_t)result : 0;
    }
    return true;
}

size_t tls_receive(struct tls *tls, void *data, size_t room, struct attempt *attempt)
{
    int result;
    ERR_clear_error();
    while ((result = SSL_read(tls->ssl, data, (int)room)) <= 0) {
        if (!feed(tls, result, attempt))
            return 0;
    }
    return (size_t)result;
}
