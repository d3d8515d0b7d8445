package s3

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/s3api/utils"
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
	utils.ContextKeyAuthenticated.Set(ctx, true)
	ctx.Locals(oldSigner{}, account.Access)
	if stream := utils.ContextKeyBodyStream.Get(ctx); stream != nil {
		utils.ContextKeyBodyReader.Set(ctx, stream)
	}
	return nil
}

// oldSigner is where such a request has its access key, since the library clears its own place later.
type oldSigner struct{}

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
