// Package socket speaks HAProxy's Runtime API, of version 2.6 and later. The controller and the commands that run on
// an HAProxy's machine share it.
package socket

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// Patience is how long HAProxy may be silent before it counts as hung.
const Patience = 2 * time.Second

const (
	// prompt ends each reply.
	prompt = "\n> "
	// maxReply has room for a list of 200,000 connections.
	maxReply = 64 << 20
)

// ErrReloaded means that the session leads to a process whose successor has taken over.
var ErrReloaded = errors.New("HAProxy has been reloaded")

// Session is one connection, and so one process. It is not safe for concurrent use, and no use after an error.
type Session struct {
	conn    net.Conn
	replies *bufio.Scanner
}

// Open starts a session on a connection. It closes that if it fails.
func Open(ctx context.Context, conn net.Conn) (*Session, error) {
	s := &Session{conn: conn, replies: bufio.NewScanner(conn)}
	s.replies.Buffer(nil, maxReply)
	s.replies.Split(cutAtPrompt)
	// HAProxy 2.6 sets variables only in that mode.
	if _, err := s.Run(ctx, "prompt", "experimental-mode on"); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func cutAtPrompt(data []byte, _ bool) (advance int, reply []byte, _ error) {
	if at := bytes.Index(data, []byte(prompt)); at >= 0 {
		return at + len(prompt), data[:at], nil
	}
	return 0, nil, nil
}

// Close ends the session.
func (s *Session) Close() {
	_ = s.conn.Close() // Every reply that matters has been read.
}

// Run sends commands all at once, and returns their replies. HAProxy goes on after one that fails.
// It returns ErrReloaded if they reached a process that is on its way out, even if there are none.
func (s *Session) Run(ctx context.Context, commands ...string) ([]string, error) {
	for _, command := range commands {
		if strings.ContainsAny(command, ";\r\n\\<\x00") {
			return nil, fmt.Errorf("%q would be more than one command", command)
		}
	}
	commands = append(slices.Clip(commands), "show info")
	defer context.AfterFunc(ctx, s.Close)()

	// HAProxy stops reading while its replies are not read. If the write fails, so does the read.
	go io.WriteString(s.conn, strings.Join(commands, "\n")+"\n") //nolint:errcheck // See above.
	replies := make([]string, len(commands))
	for i := range replies {
		if err := s.conn.SetDeadline(time.Now().Add(Patience)); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		if !s.replies.Scan() {
			return nil, cmp.Or(ctx.Err(), s.replies.Err(), io.ErrUnexpectedEOF)
		}
		replies[i] = strings.TrimSpace(s.replies.Text())
	}
	last := len(replies) - 1
	if strings.Contains(replies[last], "\nStopping: 1") {
		return nil, ErrReloaded
	}
	return replies[:last], nil
}
