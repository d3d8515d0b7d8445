package s3

import (
	"context"
	"errors"
	"slices"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"
	gwauth "github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3log"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/session"
)

// accounts gives the library the secret of an access key. To the library each user is an admin: the grants are checked where a tree is opened.
type accounts struct {
	gwauth.IAMServiceSingle
	*gateway
}

func (*accounts) Shutdown() error { return nil }

func (a *accounts) GetUserAccount(id string) (gwauth.Account, error) { return a.account(id) }

func (g *gateway) account(id string) (gwauth.Account, error) {
	key, secret, _ := g.service.Secret(id)
	if key == nil {
		return gwauth.Account{}, gwauth.ErrNoSuchUser
	}
	return gwauth.Account{Access: key.ID, Secret: secret, Role: gwauth.RoleAdmin}, nil
}

// clientOf names none, as for a token: a secret cannot be guessed, so one that is good need not wait for those who guess.
func (g *gateway) clientOf(request *fasthttp.RequestCtx) session.Client {
	client := session.Client{Host: request.RemoteIP().String(), Way: "S3 signature", Stateless: true}
	if g.isPassedOn(request) {
		client.Host = string(request.Request.Header.Peek(cluster.ClientHeader))
	}
	if request.IsTLS() {
		client.Way += " over TLS"
	}
	return client
}

// visitor returns the session of a request whose signature has passed.
func (g *gateway) visitor(ctx context.Context) (*session.Session, error) {
	request := ctx.(*fasthttp.RequestCtx)
	account, _ := request.UserValue(string(utils.ContextKeyAccount)).(gwauth.Account)
	_, user := g.service.Accounts().Key(account.Access)
	client := g.clientOf(request)
	if err := g.service.Admit(client, user); err != nil {
		return nil, err
	}
	return g.service.Visitor(user, client.Host), nil
}

func (g *gateway) tree(ctx context.Context, bucket *string, needed auth.Privileges) (mount.Tree, error) {
	s, err := g.visitor(ctx)
	if err != nil {
		return mount.Tree{}, err
	} else if *bucket == catalog.LakeBucket {
		return mount.Tree{}, fault.New(fault.AccessDenied, "the files of Freshet's own tables can only be read, by the keys that the Iceberg catalog gives")
	}
	return s.Tree(*bucket, needed)
}

// source returns the tree from which an object may be read.
func (g *gateway) source(ctx context.Context, bucket, key *string) (mount.Tree, error) {
	if *bucket != catalog.LakeBucket {
		return g.tree(ctx, bucket, auth.Read)
	}
	s, err := g.visitor(ctx)
	if err != nil {
		return mount.Tree{}, err
	}
	return s.LakeTree(*key)
}

// witness puts the signatures that fail into the audit trail.
type witness struct{ *gateway }

func (w witness) Log(ctx fiber.Ctx, err error, _ []byte, _ s3log.LogMeta) {
	if refusal, ok := errors.AsType[s3err.S3Error](err); ok && slices.Contains([]string{"SignatureDoesNotMatch", "InvalidAccessKeyId"}, refusal.BaseError().Code) {
		_ = w.service.Admit(w.clientOf(ctx.RequestCtx()), nil) // it is refused already
	}
}

func (witness) HangUp() error   { return nil }
func (witness) Shutdown() error { return nil }

// screen comes before the library's own checks.
func (g *gateway) screen(ctx fiber.Ctx) error {
	err := g.service.Replica.Sync(g.ctx, false)
	if err != nil {
		err = fault.New(fault.Busy, "%v", err)
	} else if ctx.Get("X-Amz-Server-Side-Encryption")+ctx.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm") != "" {
		err = fault.New(fault.Unsupported, "encryption by request is not supported; make it the default of the store")
	} else if ctx.Request().URI().QueryArgs().Has("AWSAccessKeyId") {
		err = g.admitOldURL(ctx)
	}
	if err == nil {
		return ctx.Next()
	}
	g.restate(&err, s3err.ErrNoSuchKey)
	witness{g}.Log(ctx, err, nil, s3log.LogMeta{})
	refusal, _ := errors.AsType[s3err.S3Error](err)
	ctx.Response().Header.SetContentType(fiber.MIMEApplicationXML)
	return ctx.Status(refusal.StatusCode()).Send(refusal.XMLBody(utils.EnsureRequestIDs(ctx)))
}
