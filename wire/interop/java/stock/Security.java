import jakarta.jms.*;

/** Runs as the user "app", whose role has every right on the destinations under "app.". The user "other" has the same role. */
public final class Security extends Scenarios {
    private Session login(String... settings) throws JMSException {
        Connection connection = factory(0, settings).createConnection("app", args.get(0));
        connection.start();
        return connection.createSession();
    }

    public void rights() throws Exception {
        refused(JMSSecurityException.class, () -> connect(0));
        refused(JMSSecurityException.class, () -> factory(0).createConnection("app", "wrong"));
        Session session = login();
        send(session, queue("app.rights"), "mine");
        expect(session.createConsumer(queue("app.rights")), "mine");
        refused(JMSSecurityException.class, () -> session.createProducer(queue("other")));
        refused(JMSSecurityException.class, () -> session.createConsumer(queue("other")));
    }

    private Connection as(String user, String clientId) throws JMSException {
        Connection connection = factory(0, "imqConfiguredClientID", clientId).createConnection(user, args.get(0));
        connection.start();
        return connection;
    }

    private static MessageConsumer durable(Connection connection, String topic) throws JMSException {
        Session session = connection.createSession();
        return session.createDurableConsumer(session.createTopic(topic), "sub");
    }

    /** Leaves a durable subscription of the user "app" with one message. */
    private void leaveBacklog(String clientId, String topic) throws JMSException {
        try (Connection connection = as("app", clientId)) {
            durable(connection, topic).close();
            Session session = connection.createSession();
            send(session, session.createTopic(topic), "backlog");
        }
    }

    public void perUserClientId() throws Exception {
        leaveBacklog("${u}shop", "app.first");
        durable(as("other", "${u}shop"), "app.second");
        expect(durable(as("app", "${u}shop"), "app.first"), "backlog");
        refused(JMSException.class, () -> as("other", "${u:app}till"));
    }

    public void durableOfAnotherUser() throws Exception {
        leaveBacklog("shop", "app.owned");
        try (Connection other = as("other", "shop")) {
            refused(JMSSecurityException.class, () -> durable(other, "app.owned"));
            refused(JMSSecurityException.class, () -> durable(other, "app.elsewhere"));
            refused(JMSException.class, () -> other.createSession().unsubscribe("sub"));
        }
        expect(durable(as("app", "shop"), "app.owned"), "backlog");
    }

    public void replyFromAnotherUser() throws Exception {
        Session asker = login(), responder = as("other", "${u}responder").createSession();
        TemporaryQueue replies = asker.createTemporaryQueue();
        Message request = asker.createTextMessage("request");
        request.setJMSReplyTo(replies);
        asker.createProducer(queue("app.requests")).send(request);
        Destination replyTo = expect(responder.createConsumer(queue("app.requests")), "request").getJMSReplyTo();
        check(replyTo instanceof TemporaryQueue, "the reply-to is " + replyTo);
        send(responder, replyTo, "to the reply-to");
        send(responder, replies, "by name");
        Message last = expect(asker.createConsumer(replies), "to the reply-to", "by name");
        equal(replies.getQueueName(), ((Queue) last.getJMSDestination()).getQueueName(), "the destination");
    }

    public void userId() throws Exception {
        Session session = login();
        Message forged = session.createTextMessage("forged");
        forged.setStringProperty("JMSXUserID", "root");
        session.createProducer(queue("app.user")).send(forged);
        equal("app", expect(session.createConsumer(queue("app.user")), "forged").getStringProperty("JMSXUserID"), "JMSXUserID");
    }

    public void overTls() throws Exception {
        String address = nodes.get(0).replaceFirst("^.*://", "").replaceFirst("/.*", "");
        Session session = login("imqAddressList", "mq://" + address + "/ssljms", "imqSSLIsHostTrusted", "true");
        send(session, queue("app.tls"), "secret");
        expect(session.createConsumer(queue("app.tls")), "secret");
    }

    /** The queue has a consumer_flow_limit of 4. */
    public void flowLimit() throws Exception {
        Queue queue = queue("app.measured");
        for (String own : new String[] {"1000", "0"}) {
            Session session = login("imqConsumerFlowLimit", own);
            send(session, queue, numbers(0, 40));
            try (MessageConsumer first = session.createConsumer(queue)) {
                awaitPrefetch(first, 4);
                try (MessageConsumer second = session.createConsumer(queue)) {
                    expect(second, numbers(4, 40));
                }
                expect(first, numbers(0, 4));
            }
        }
    }

    /** The queue holds two messages of up to 1 KiB, and blocks. */
    public void block() throws Exception {
        Queue queue = queue("app.narrow");
        Session sender = login();
        refused(JMSException.class, () -> send(sender, queue, "x".repeat(1 << 20)));
        Thread sending = background(() -> send(sender, queue, numbers(0, 30)));
        expect(login().createConsumer(queue), numbers(0, 30));
        sending.join();
    }
}
