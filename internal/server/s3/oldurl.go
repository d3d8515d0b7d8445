package s3

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/s3err"

	"github.com/freshetdb/freshet/internal/fault"
)

// admitOldURL checks a URL that is presigned in version 2, as boto3's are by default. Every argument in it must be signed.
func (g *gateway) admitOldURL(ctx fiber.Ctx) error {
	request := ctx.Request()
	arguments, query := map[string]string{}, request.URI().QueryArgs()
	for name, value := range query.All() {
		if _, twice := arguments[string(name)]; twice {
			return fault.New(fault.Invalid, "the URL has the argument %.60q twice", name)
		}
		arguments[string(name)] = string(value)
	}
	id, expires, signature := arguments["AWSAccessKeyId"], arguments["Expires"], arguments["Signature"]
	var resource []string
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		switch {
		case strings.HasPrefix(name, "x-amz-") || name == "content-type" || name == "content-md5":
			request.Header.Set(name, arguments[name])
			fallthrough
		case name == "AWSAccessKeyId" || name == "Expires" || name == "Signature":
			query.Del(name)
		default:
			resource = append(resource, strings.TrimSuffix(name+"="+arguments[name], "="))
		}
	}
	request.URI().SetQueryString(query.String())
	signed := strings.TrimSuffix(stringToSign(ctx, expires)+"?"+strings.Join(resource, "&"), "?")
	account, err := g.account(id)
	if err != nil {
		return s3err.GetInvalidAccessKeyIdErr(id)
	}
	mac := hmac.New(sha1.New, []byte(account.Secret))
	if _, _ = mac.Write([]byte(signed)); !hmac.Equal([]byte(signature), []byte(base64.StdEncoding.EncodeToString(mac.Sum(nil)))) {
		return s3err.GetSignatureDoesNotMatchErr(id, signed, signature, "", "", "")
	}
	if end, err := strconv.ParseInt(expires, 10, 64); err != nil || end < time.Now().Unix() {
		return fault.New(fault.AccessDenied, "Request has expired")
	}
	return g.sign(ctx, aws.Credentials{AccessKeyID: account.Access, SecretAccessKey: account.Secret})
}

// sign gives a request the signature that the library takes.
func (g *gateway) sign(ctx fiber.Ctx, key aws.Credentials) error {
	const unsigned = "UNSIGNED-PAYLOAD"
	request := ctx.Request()
	copied, err := http.NewRequestWithContext(g.ctx, ctx.Method(), "http://"+string(request.Host())+string(request.URI().PathOriginal())+"?"+request.URI().QueryArgs().String(), nil)
	if err != nil {
		return fault.New(fault.Invalid, "the URL cannot be read")
	}
	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	for name, value := range request.Header.All() {
		if !strings.EqualFold(string(name), "Content-Length") {
			copied.Header.Add(string(name), string(value))
		}
	}
	err = v4.NewSigner().SignHTTP(g.ctx, key, copied, unsigned, "s3", region, time.Now(), func(options *v4.SignerOptions) { options.DisableURIPathEscaping = true })
	for _, name := range []string{"Authorization", "X-Amz-Date"} {
		request.Header.Set(name, copied.Header.Get(name))
	}
	return err
}

// stringToSign lacks the arguments.
func stringToSign(ctx fiber.Ctx, expires string) string {
	headers := map[string][]string{}
	for name, value := range ctx.Request().Header.All() {
		if name := strings.ToLower(string(name)); strings.HasPrefix(name, "x-amz-") {
			headers[name] = append(headers[name], string(value))
		}
	}
	var signed strings.Builder
	fmt.Fprintf(&signed, "%s\n%s\n%s\n%s\n", ctx.Method(), ctx.Get("Content-Md5"), ctx.Get("Content-Type"), expires)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		fmt.Fprintf(&signed, "%s:%s\n", name, strings.Join(headers[name], ","))
	}
	return signed.String() + string(ctx.Request().URI().PathOriginal())
}
