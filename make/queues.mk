# The outside tests of these agents install and start RabbitMQ, vsftpd and OpenSSH themselves.
EXTRAS += amqp filedrop
